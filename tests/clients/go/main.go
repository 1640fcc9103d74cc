// Drives the Go producer that the argument names. See ../README.md.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
)

type command struct {
	Op, Producer    string
	Bootstrap, Mode string
	Acks            *int16
	Codec           string
	LingerMs        *int `json:"linger_ms"`
	Settings        map[string]any
	Topic           string
	Records         []record
}

type record struct {
	ID         int64
	Partition  int32
	Key, Value *string
	Headers    [][2]*string
}

// A client reports each record that it is sent, once.
type client interface {
	send(topic string, r record)
	flush() error
	begin() error
	end(commit bool) error
	close()
}

type report func(id, offset int64, err error)

type producer struct {
	client
	mutex    sync.Mutex
	outcomes [][3]any
}

func (p *producer) report(id, offset int64, err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.outcomes = append(p.outcomes, [3]any{id, offset, describe(err)})
}

func (p *producer) take() [][3]any {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	taken := append([][3]any{}, p.outcomes...)
	p.outcomes = nil
	return taken
}

func (p *producer) run(c command) (err error) {
	switch c.Op {
	case "open":
		if len(c.Settings) > 0 {
			return errors.New("the Go clients take no settings by name")
		}
		open := map[string]func(command, report) (client, error){"franz-go": openFranz, "sarama": openSarama}
		p.client, err = open[os.Args[1]](c, p.report)
	case "send":
		for _, r := range c.Records {
			p.send(c.Topic, r)
		}
	case "flush":
		err = p.flush()
	case "begin":
		err = p.begin()
	case "commit", "abort":
		err = p.end(c.Op == "commit")
	case "close":
		p.close()
	default:
		err = fmt.Errorf("unknown op %q", c.Op)
	}
	return err
}

func describe(err error) any {
	if err == nil {
		return nil
	}
	return err.Error()
}

func latin1(text *string) []byte {
	if text == nil {
		return nil
	}
	data := []byte{}
	for _, character := range *text {
		data = append(data, byte(character))
	}
	return data
}

func main() {
	producers := map[string]*producer{}
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var c command
		if err := input.Decode(&c); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		if c.Op == "open" {
			producers[c.Producer] = &producer{}
		}
		p := producers[c.Producer]
		if c.Op == "close" {
			delete(producers, c.Producer)
		}
		problem := describe(p.run(c))
		if err := output.Encode(map[string]any{"error": problem, "outcomes": p.take()}); err != nil {
			log.Fatal(err)
		}
	}
}
