package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/internal/limits"
	"github.com/oneq-go/queue/internal/store/migrate"
)

func (a *app) migrateCommand() *cobra.Command {
	var printSQL bool
	var grant string
	cmd := &cobra.Command{
		Use:   "migrate [QUEUE...]",
		Short: "Add every table that oneq needs, or print the SQL that does",
		Long: `Add every table that oneq's features need, and create the named queues with their dead-letter
queues. Programs do this themselves on first use if their role may, so migrate is for a role
that may not change the schema. It is safe to repeat, and older releases go on working.`,
		Example: `  oneq --url postgres://admin@localhost/app migrate --grant app emails
  oneq --url postgres: migrate --sql --grant app emails | psql -v ON_ERROR_STOP=1 app`,
		ValidArgsFunction: a.completeQueue(anyNumber),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := notEmpty(cmd, "grant"); err != nil {
				return err
			}
			names, err := withDeadLetterQueues(args)
			if err != nil {
				return err
			}
			if printSQL {
				return a.printMigration(migrate.ScriptRequest{Queues: names, Grant: grant})
			}
			return a.migrate(names, grant)
		},
	}
	cmd.Flags().BoolVar(&printSQL, "sql", false, "print the statements for the server's own client, and do not connect")
	cmd.Flags().StringVar(&grant, "grant", "", "let this `ROLE` use every feature on every queue, later ones too")
	return cmd
}

// withDeadLetterQueues returns the queues to create. It checks every name first, so that a bad one changes nothing.
func withDeadLetterQueues(queues []string) ([]string, error) {
	names := []string{}
	for _, name := range queues {
		if !limits.Portable(name) {
			return nil, fmt.Errorf("%w: a queue name is 1 to %d of a-z, 0-9 and _, which %.64q is not", queue.ErrInvalid, limits.Name, name)
		}
		names = append(names, name, queue.DeadLetterName(name))
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

func (a *app) printMigration(req migrate.ScriptRequest) error {
	script, err := migrate.Script(a.storeURL(), req)
	if err != nil {
		return err
	}
	if a.json {
		return writeJSON(a.stdout, struct {
			SQL string `json:"sql"`
		}{script})
	}
	_, err = io.WriteString(a.stdout, script)
	return err
}

func (a *app) migrate(names []string, grant string) error {
	result := struct {
		Applied []string `json:"applied"`
		Queues  []string `json:"queues"`
		Granted string   `json:"granted,omitempty"`
	}{Applied: []string{}, Queues: names, Granted: grant}
	err := a.withStore(func(c *queue.Client) error {
		applied, err := c.Migrate(a.aborted, queue.MigrateOptions{Grant: grant})
		if result.Applied = append(result.Applied, applied...); err != nil {
			return err
		}
		for _, name := range names {
			if _, err := c.Create(a.aborted, name); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	done := []string{"the store was up to date"}
	if len(result.Applied) > 0 {
		done[0] = "applied the steps " + strings.Join(result.Applied, ", ")
	}
	if len(names) > 0 {
		done = append(done, "queues "+strings.Join(names, ", ")+" are ready")
	}
	if grant != "" {
		done = append(done, grant+" may use every feature")
	}
	return a.printResult(result, "%s", strings.Join(done, "; "))
}
