package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/sqsname"
)

// possibleSQSNames returns the words of a command line that may be the SQS name of a queue that is
// stored under another name.
func possibleSQSNames(cmd *cobra.Command, args []string) []string {
	// A queue is the first argument, or the second after a topic.
	words := slices.Clone(args[:min(len(args), 2)])
	if flag := cmd.Flag("dead-letter"); flag != nil {
		words = append(words, flag.Value.String())
	}
	return slices.DeleteFunc(words, func(word string) bool { return !sqsname.Valid(word) || sqsname.Stored(word) == word })
}

// addStoredNames adds to an error about a name the stored name of each queue that the command line
// calls by its SQS name.
func (a *app) addStoredNames(c *queue.Client, err error) error {
	if !errors.Is(err, queue.ErrNoQueue) && !errors.Is(err, queue.ErrInvalid) {
		return err
	}
	for _, word := range a.sqsNames {
		// A failed lookup only loses the hint.
		if name, _ := sqsname.Of(a.stopping, c.Queue(sqsname.Stored(word))); name == word {
			err = fmt.Errorf("%w\n%s is an SQS name: use the stored name, %s", err, word, sqsname.Stored(word))
		}
	}
	return err
}
