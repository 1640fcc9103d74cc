package main

import (
	"context"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franzClient struct {
	producer *kgo.Client
	report   report
	pending  sync.WaitGroup
}

func openFranz(c command, report report) (client, error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(c.Bootstrap, ",")...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
	}
	switch c.Mode {
	case "plain":
		options = append(options, kgo.DisableIdempotentWrite())
	case "transactional":
		options = append(options, kgo.TransactionalID(c.Producer))
	}
	if c.Acks != nil {
		acks := map[int16]kgo.Acks{-1: kgo.AllISRAcks(), 0: kgo.NoAck(), 1: kgo.LeaderAck()}
		options = append(options, kgo.RequiredAcks(acks[*c.Acks]))
	}
	if c.Codec != "" {
		codecs := map[string]kgo.CompressionCodec{
			"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
			"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
		}
		options = append(options, kgo.ProducerBatchCompression(codecs[c.Codec]))
	}
	if c.LingerMs != nil {
		options = append(options, kgo.ProducerLinger(time.Duration(*c.LingerMs)*time.Millisecond))
	}
	producer, err := kgo.NewClient(options...)
	return &franzClient{producer: producer, report: report}, err
}

func (f *franzClient) send(topic string, r record) {
	message := &kgo.Record{Topic: topic, Partition: r.Partition, Key: latin1(r.Key), Value: latin1(r.Value)}
	for _, header := range r.Headers {
		message.Headers = append(message.Headers, kgo.RecordHeader{Key: *header[0], Value: latin1(header[1])})
	}
	f.pending.Add(1)
	f.producer.Produce(context.Background(), message, func(stored *kgo.Record, err error) {
		f.report(r.ID, stored.Offset, err)
		f.pending.Done()
	})
}

func (f *franzClient) flush() error {
	defer f.pending.Wait()
	return f.producer.Flush(context.Background())
}

func (f *franzClient) begin() error { return f.producer.BeginTransaction() }

func (f *franzClient) end(commit bool) error {
	if err := f.flush(); err != nil {
		return err
	}
	return f.producer.EndTransaction(context.Background(), kgo.TransactionEndTry(commit))
}

func (f *franzClient) close() { f.producer.Close() }
