import java.io.IOException;
import java.io.OutputStream;

/** Formats a node's storage and runs it, in one JVM. Arguments: the properties file, then format options. */
public final class Broker {
    public static void main(String[] args) {
        Thread orphanGuard = new Thread(Broker::haltWhenParentExits);
        orphanGuard.setDaemon(true);
        orphanGuard.start();

        String[] format = new String[args.length + 3];
        format[0] = "format";
        format[1] = "--ignore-formatted";
        format[2] = "--config";
        System.arraycopy(args, 0, format, 3, args.length);
        int status = kafka.tools.StorageTool.execute(format, System.out);
        if (status != 0) System.exit(status);
        kafka.Kafka.main(new String[] {args[0]});
    }

    /** The parent holds our standard input open, so a test run that is killed leaves no broker behind. */
    private static void haltWhenParentExits() {
        try {
            System.in.transferTo(OutputStream.nullOutputStream());
        } catch (IOException e) {
            e.printStackTrace();
        }
        Runtime.getRuntime().halt(1);
    }
}
