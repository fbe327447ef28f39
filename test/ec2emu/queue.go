package ec2emu

import (
	"cmp"
	"crypto/md5"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	queueARN          = "arn:aws:sqs:" + Region + ":" + AccountID + ":" + QueueName
	messageRetention  = 24 * time.Hour
	defaultVisibility = 30
	maxBatch          = 10
	maxWaitSeconds    = 20
)

type message struct {
	id, body    string
	sent        time.Time
	hiddenUntil time.Time
	receipts    int
	repeated    bool
}

func (m *message) receiptHandle() string { return fmt.Sprintf("%s#%d", m.id, m.receipts) }

type queue struct {
	messages []*message
	// arrival is closed, and replaced, when a message arrives.
	arrival chan struct{}
}

func newQueue() queue { return queue{arrival: make(chan struct{})} }

// SendMessage puts any text on the interruption queue.
func (s *Server) SendMessage(body string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.enqueue(body)
}

// QueueLength counts the messages that have been neither deleted nor outlived.
func (s *Server) QueueLength() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue.expire()
	return len(s.queue.messages)
}

func (q *queue) expire() {
	for len(q.messages) > 0 && time.Since(q.messages[0].sent) > messageRetention {
		q.messages = q.messages[1:]
	}
}

func (s *Server) enqueue(body string) {
	q := &s.queue
	q.expire()
	q.messages = append(q.messages, &message{id: s.newUUID(), body: body, sent: time.Now()})
	close(q.arrival)
	q.arrival = make(chan struct{})
}

func (s *Server) newUUID() string {
	digits := strings.TrimPrefix(s.newID(""), "-0")
	return fmt.Sprintf("%s-%s-4000-8000-%012x", digits[:8], digits[8:12], s.serial)
}

func (s *Server) queueURL(name string) string { return s.url + "/" + AccountID + "/" + name }

// useQueue authorizes an action on the queue with the given URL.
func (s *Server) useQueue(r *request, action, url string) error {
	if url != s.queueURL(QueueName) || slices.Contains(s.faults.lacking, "queue") {
		return badRequest("QueueDoesNotExist", "The specified queue does not exist.")
	}
	return s.authorize(r, access{action: action, resource: queueARN})
}

func (s *Server) getQueueURL(r *request) (reply, error) {
	input, err := decodeJSON[struct{ QueueName string }](r)
	url := s.queueURL(input.QueueName)
	return map[string]string{"QueueUrl": url}, cmp.Or(err, s.useQueue(r, "sqs:GetQueueUrl", url))
}

func (s *Server) getQueueAttributes(r *request) (reply, error) {
	input, err := decodeJSON[struct {
		QueueURL       string
		AttributeNames []string
	}](r)
	attributes := map[string]string{"QueueArn": queueARN}
	if !slices.Contains(s.faults.lacking, "queue-policy") {
		attributes["Policy"] = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow",` +
			`"Principal":{"Service":"events.amazonaws.com"},"Action":"sqs:SendMessage","Resource":"` + queueARN + `"}]}`
	}
	maps.DeleteFunc(attributes, func(name, _ string) bool { return !slices.Contains(input.AttributeNames, name) })
	return map[string]map[string]string{"Attributes": attributes}, cmp.Or(err,
		s.useQueue(r, "sqs:GetQueueAttributes", input.QueueURL))
}

type messageJSON struct {
	ID            string `json:"MessageId"`
	ReceiptHandle string
	Body          string
	MD5OfBody     string
	Attributes    map[string]string `json:",omitempty"`
}

func (s *Server) receiveMessage(r *request) (reply, error) {
	input, err := decodeJSON[struct {
		QueueURL                                                string
		MaxNumberOfMessages, WaitTimeSeconds, VisibilityTimeout int
		MessageSystemAttributeNames                             []string
	}](r)
	if err := cmp.Or(err, s.useQueue(r, "sqs:ReceiveMessage", input.QueueURL)); err != nil {
		return nil, err
	}
	if input.MaxNumberOfMessages < 0 || input.MaxNumberOfMessages > maxBatch || input.WaitTimeSeconds < 0 || input.WaitTimeSeconds > maxWaitSeconds {
		return nil, invalidValue("Ask for 1 to %d messages, and wait 0 to %d seconds.", maxBatch, maxWaitSeconds)
	}
	deadline := time.Now().Add(time.Duration(input.WaitTimeSeconds) * time.Second)
	hidden := time.Duration(cmp.Or(input.VisibilityTimeout, defaultVisibility)) * time.Second
	var received []messageJSON
	for r.ctx.Err() == nil {
		received = s.queue.take(max(input.MaxNumberOfMessages, 1), hidden, len(input.MessageSystemAttributeNames) > 0)
		if len(received) > 0 || !time.Now().Before(deadline) {
			break
		}
		arrival := s.queue.arrival
		s.mu.Unlock()
		select {
		case <-arrival:
		case <-r.ctx.Done():
		case <-time.After(min(time.Until(deadline), time.Second)): // A hidden message may show again.
		}
		s.mu.Lock()
	}
	return struct {
		Messages []messageJSON `json:",omitempty"`
	}{received}, nil
}

// take returns the oldest messages that show, newest first: a standard queue keeps no order.
func (q *queue) take(count int, hidden time.Duration, withAttributes bool) []messageJSON {
	q.expire()
	var taken []messageJSON
	for _, m := range q.messages {
		if len(taken) == count {
			break
		}
		if time.Now().Before(m.hiddenUntil) {
			continue
		}
		m.receipts++
		m.hiddenUntil = time.Now().Add(hidden)
		next := messageJSON{ID: m.id, ReceiptHandle: m.receiptHandle(), Body: m.body, MD5OfBody: fmt.Sprintf("%x", md5.Sum([]byte(m.body)))}
		if withAttributes {
			next.Attributes = map[string]string{"SentTimestamp": fmt.Sprint(m.sent.UnixMilli()), "ApproximateReceiveCount": fmt.Sprint(m.receipts)}
		}
		taken = append(taken, next)
	}
	slices.Reverse(taken)
	return taken
}

func (s *Server) deleteMessageBatch(r *request) (reply, error) {
	input, err := decodeJSON[struct {
		QueueURL string
		Entries  []struct{ ID, ReceiptHandle string }
	}](r)
	if err := cmp.Or(err, s.useQueue(r, "sqs:DeleteMessage", input.QueueURL)); err != nil {
		return nil, err
	}
	switch {
	case len(input.Entries) == 0:
		return nil, badRequest("EmptyBatchRequest", "There should be at least one entry in the request.")
	case len(input.Entries) > maxBatch:
		return nil, badRequest("TooManyEntriesInBatchRequest", "Maximum number of entries per request are %d.", maxBatch)
	}
	ids, handles := map[string]bool{}, map[string]bool{}
	var successful []map[string]string
	for _, entry := range input.Entries {
		if ids[entry.ID] {
			return nil, badRequest("BatchEntryIdsNotDistinct", "Id %s repeated.", entry.ID)
		}
		ids[entry.ID], handles[entry.ReceiptHandle] = true, true
		successful = append(successful, map[string]string{"Id": entry.ID})
	}
	// A handle that is not the newest succeeds, and deletes nothing.
	s.queue.messages = slices.DeleteFunc(s.queue.messages, func(m *message) bool {
		if m.receipts == 0 || !handles[m.receiptHandle()] {
			return false
		}
		if s.config.Quirks.RepeatMessages && !m.repeated {
			m.repeated, m.hiddenUntil = true, time.Time{}
			return false
		}
		return true
	})
	return map[string][]map[string]string{"Successful": successful, "Failed": {}}, nil
}
