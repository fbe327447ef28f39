package printing

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// ProgressLine tells what a command is doing once it has taken over a second. On a
// terminal it keeps one line up to date; elsewhere it writes a line for each step.
type ProgressLine struct {
	steps chan string
	done  sync.WaitGroup
}

// StartProgress starts the first step.
func StartProgress(out io.Writer, step string) *ProgressLine {
	ticker := time.NewTicker(time.Second)
	p := &ProgressLine{steps: make(chan string)}
	p.done.Go(func() {
		defer ticker.Stop()
		showProgress(out, IsTerminal(out), step, p.steps, ticker.C)
	})
	return p
}

// Step starts the next step.
func (p *ProgressLine) Step(step string) { p.steps <- step }

// Stop leaves a terminal as it was found.
func (p *ProgressLine) Stop() {
	close(p.steps)
	p.done.Wait()
}

// showProgress ignores failed writes: progress is not worth failing a command for.
func showProgress(out io.Writer, isTerminal bool, step string, steps <-chan string, ticks <-chan time.Time) {
	const clearLine = "\r\x1b[K"
	shown := ""
	for seconds := 0; ; {
		select {
		case next, more := <-steps:
			if step = next; more {
				continue
			}
			if isTerminal && shown != "" {
				_, _ = io.WriteString(out, clearLine)
			}
			return
		case <-ticks:
			seconds++
		}
		if isTerminal {
			_, _ = fmt.Fprintf(out, "%s%s... %ds", clearLine, step, seconds)
		} else if step != shown {
			_, _ = fmt.Fprintf(out, "%s...\n", step)
		}
		shown = step
	}
}
