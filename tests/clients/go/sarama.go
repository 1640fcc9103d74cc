package main

import (
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

type saramaClient struct {
	producer sarama.AsyncProducer
	pending  sync.WaitGroup
}

func openSarama(c command, report report) (client, error) {
	sarama.Logger = log.New(os.Stderr, "", log.Lmicroseconds)
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	if c.Mode == "idempotent" || c.Mode == "transactional" {
		// sarama refuses idempotence without the last two.
		config.Producer.Idempotent = true
		config.Producer.RequiredAcks = sarama.WaitForAll
		config.Net.MaxOpenRequests = 1
	}
	if c.Mode == "transactional" {
		config.Producer.Transaction.ID = c.Producer
	}
	if c.Acks != nil {
		config.Producer.RequiredAcks = sarama.RequiredAcks(*c.Acks)
	}
	if c.Codec != "" {
		if err := config.Producer.Compression.UnmarshalText([]byte(c.Codec)); err != nil {
			return nil, err
		}
	}
	if c.LingerMs != nil {
		config.Producer.Flush.Frequency = time.Duration(*c.LingerMs) * time.Millisecond
	}
	producer, err := sarama.NewAsyncProducer(strings.Split(c.Bootstrap, ","), config)
	if err != nil {
		return nil, err
	}
	s := &saramaClient{producer: producer}
	go func() {
		for stored := range producer.Successes() {
			report(stored.Metadata.(int64), stored.Offset, nil)
			s.pending.Done()
		}
	}()
	go func() {
		for failure := range producer.Errors() {
			// sarama also reports the markers that it makes to end a transaction.
			if id, ours := failure.Msg.Metadata.(int64); ours {
				report(id, -1, failure.Err)
				s.pending.Done()
			}
		}
	}()
	return s, nil
}

func (s *saramaClient) send(topic string, r record) {
	message := &sarama.ProducerMessage{Topic: topic, Partition: r.Partition, Metadata: r.ID}
	if r.Key != nil {
		message.Key = sarama.ByteEncoder(latin1(r.Key))
	}
	if r.Value != nil {
		message.Value = sarama.ByteEncoder(latin1(r.Value))
	}
	for _, header := range r.Headers {
		message.Headers = append(message.Headers, sarama.RecordHeader{Key: []byte(*header[0]), Value: latin1(header[1])})
	}
	s.pending.Add(1)
	s.producer.Input() <- message
}

func (s *saramaClient) flush() error {
	s.pending.Wait()
	return nil
}

func (s *saramaClient) begin() error { return s.producer.BeginTxn() }

func (s *saramaClient) end(commit bool) error {
	if commit {
		return s.producer.CommitTxn()
	}
	return s.producer.AbortTxn()
}

func (s *saramaClient) close() { s.producer.AsyncClose() }
