import io.kroxylicious.proxy.KafkaProxy;
import io.kroxylicious.proxy.config.ConfigParser;
import io.kroxylicious.proxy.internal.config.Features;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;

/** Runs Kroxylicious on the given configuration file until standard input closes. */
public final class Proxy {
    public static void main(String[] args) {
        try {
            var parser = new ConfigParser();
            var configuration = parser.parseConfiguration(Files.readString(Path.of(args[0])));
            new KafkaProxy(parser, configuration, Features.defaultFeatures()).startup();
            System.in.transferTo(OutputStream.nullOutputStream());
        } catch (Throwable e) {
            e.printStackTrace();
        }
        Runtime.getRuntime().halt(1);
    }
}
