package cli

import (
	"errors"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "oneq",
		Short: "Send, read, measure and move messages on any of oneq's stores",
		Long: `oneq works with message queues on SQLite, Badger, PostgreSQL, MySQL and MongoDB.

The store is named by --url, else by $ONEQ_URL, else it is ` + defaultURL + ` in the
working directory:

  sqlite:PATH    badger:PATH    postgres://HOST/DB    mysql://HOST/DB
  jeus+postgres://HOST/DB       jeus+mysql://HOST/DB  mongodb://HOST/DB

Exit status: 0 done (an empty read too), 1 failed, 2 wrong usage, 3 stale receipt.`,
		Example: `  oneq send emails 'hello'
  oneq read emails
  oneq consume emails --until-empty -- cat
  oneq metrics --watch`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, args []string) error {
			// Cobra makes these two checks only after this hook.
			if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
				return err
			}
			if cmd.Flags().Changed("url") && a.url == "" {
				// Do not fall back to the default store: --url "$UNSET" could then purge the wrong store.
				return errors.New("--url is empty")
			}
			a.argsAccepted, a.sqsNames = true, possibleSQSNames(cmd, args)
			return nil
		},
	}
	// Do not use $ONEQ_URL as the flag's default, since --help would print it with its password.
	root.PersistentFlags().StringVar(&a.url, "url", "", "the store's `URL` (default $"+urlVariable+", then "+defaultURL+")")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON object a line")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			if cmd.ValidArgsFunction == nil {
				cmd.ValidArgsFunction = a.completeQueue(0)
			}
			root.AddCommand(cmd)
		}
	}
	group("Queues", a.createCommand(), a.listCommand(), a.dropCommand(), a.purgeCommand(), a.pruneCommand(),
		a.pauseCommand(), a.resumeCommand(), a.settingsCommand())
	group("Messages", a.sendCommand(), a.readCommand(), a.deleteCommand(), a.archiveCommand(), a.setVisibilityCommand(), a.peekCommand(),
		a.getCommand(), a.cancelCommand(), a.rescheduleCommand(), a.resendCommand())
	group("Schedules", a.scheduleCommand(), a.unscheduleCommand(), a.schedulesCommand())
	group("Topics", a.subscribeCommand(), a.unsubscribeCommand(), a.subscriptionsCommand(), a.publishCommand())
	group("Operations", a.serveCommand(), a.metricsCommand(), a.consumeCommand(), a.redriveCommand(), a.moveCommand(), a.migrateCommand(), a.doctorCommand(), a.benchCommand())

	// By default, help prints an unknown topic without masking passwords in it, and
	// exits with status 0.
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Example = "  oneq help send"
		help.Args = func(_ *cobra.Command, topic []string) error {
			_, _, err := root.Find(topic)
			return err
		}
	}
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
