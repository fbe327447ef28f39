package cloud

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// The most that SQS allows.
const (
	messagesPerCall = 10
	longPollSeconds = 20
)

// Message is one delivery from an SQS queue.
type Message struct {
	Body, Receipt string
}

// QueueURL returns the URL of a queue that is given by name or by URL.
func (c *Client) QueueURL(ctx context.Context, queue string) (string, error) {
	if strings.Contains(queue, "://") {
		return queue, nil
	}
	out, err := c.sqs.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: &queue})
	if err != nil {
		return "", wrap(err)
	}
	return aws.ToString(out.QueueUrl), nil
}

// Receive waits for messages, and returns none if a long poll ends without any.
func (c *Client) Receive(ctx context.Context, queueURL string) ([]Message, error) {
	out, err := c.sqs.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl:            &queueURL,
		MaxNumberOfMessages: messagesPerCall,
		WaitTimeSeconds:     longPollSeconds,
	})
	if err != nil {
		return nil, wrap(err)
	}
	var messages []Message
	for _, message := range out.Messages {
		messages = append(messages, Message{aws.ToString(message.Body), aws.ToString(message.ReceiptHandle)})
	}
	return messages, nil
}

// Acknowledge deletes messages of one Receive. Any that it fails to delete are delivered again.
func (c *Client) Acknowledge(ctx context.Context, queueURL string, messages []Message) error {
	if len(messages) == 0 {
		return nil
	}
	input := &sqs.DeleteMessageBatchInput{QueueUrl: &queueURL}
	for i, message := range messages {
		input.Entries = append(input.Entries, sqstypes.DeleteMessageBatchRequestEntry{Id: aws.String(strconv.Itoa(i)), ReceiptHandle: &message.Receipt})
	}
	out, err := c.sqs.DeleteMessageBatch(ctx, input)
	if err == nil && len(out.Failed) > 0 {
		return newError("DeleteMessageBatch", aws.ToString(out.Failed[0].Code), aws.ToString(out.Failed[0].Message))
	}
	return wrap(err)
}

// QueueFacts are what a queue says of itself.
type QueueFacts struct {
	URL, ARN string
	Policy   ResourcePolicy
}

// Queue describes a queue that is given by name or by URL, or returns nil if there is none.
func (c *Client) Queue(ctx context.Context, queue string) (*QueueFacts, error) {
	url, err := c.QueueURL(ctx, queue)
	var out *sqs.GetQueueAttributesOutput
	if err == nil {
		out, err = c.sqs.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{
			QueueUrl:       &url,
			AttributeNames: []sqstypes.QueueAttributeName{sqstypes.QueueAttributeNameQueueArn, sqstypes.QueueAttributeNamePolicy},
		})
		err = wrap(err)
	}
	// SQS has a code for each of its two protocols.
	if failure, ok := errors.AsType[*Error](err); ok &&
		(failure.Code == "QueueDoesNotExist" || strings.HasSuffix(failure.Code, ".NonExistentQueue")) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	policy, err := parsePolicy(out.Attributes[string(sqstypes.QueueAttributeNamePolicy)])
	return &QueueFacts{url, out.Attributes[string(sqstypes.QueueAttributeNameQueueArn)], policy}, err
}
