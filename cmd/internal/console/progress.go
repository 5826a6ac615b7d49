package console

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

// A progressBar is the last line of a terminal. It is drawn only when told to,
// since a timer of its own would fire inside timed batches. Progress is a
// courtesy, so failing to show it is no error.
type progressBar struct {
	terminal io.Writer
	mu       sync.Mutex
	shown    *progressbar.ProgressBar
}

// showProgress turns the bar on. Any other output then erases it first.
func (c *Console) showProgress() {
	c.progress = &progressBar{terminal: c.Err}
	c.Out, c.Err = erasing{c.Out, c}, erasing{c.Err, c}
}

type erasing struct {
	io.Writer
	console *Console
}

func (e erasing) Write(p []byte) (int, error) {
	e.console.EraseProgress()
	return e.Writer.Write(p)
}

// Progress shows what share of the work is done, and how long the rest will take.
func (c *Console) Progress(what string, share float64, left time.Duration) {
	c.draw(fmt.Sprintf("%s, about %v left", what, left.Round(time.Second)), 100, min(int(100*share), 99))
}

// LongProgress is Progress for work that may print nothing else for hours. With no terminal it writes a line a minute.
func (c *Console) LongProgress() func(what string, share float64, left time.Duration) {
	if c.progress != nil {
		return c.Progress
	}
	said := time.Now()
	return func(what string, _ float64, left time.Duration) {
		if time.Since(said) >= time.Minute && left >= time.Second {
			said = time.Now()
			c.Say(fmt.Sprintf("%s, %v left", what, left.Round(time.Second)))
		}
	}
}

// Busy shows work of unknown length.
func (c *Console) Busy(what string) { c.draw(what, -1, 0) }

func (c *Console) draw(text string, steps, done int) {
	if p := c.progress; p != nil {
		c.EraseProgress()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.shown = progressbar.NewOptions(steps, progressbar.OptionSetWriter(p.terminal), progressbar.OptionSetDescription(text),
			progressbar.OptionSetWidth(20), progressbar.OptionUseANSICodes(true), progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false))
		_ = p.shown.Set(max(done, 1)) // it draws only on a change
	}
}

// EraseProgress takes the bar off the terminal, if it is there.
func (c *Console) EraseProgress() {
	if p := c.progress; p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.shown != nil {
			_ = p.shown.Clear()
			p.shown = nil
		}
	}
}
