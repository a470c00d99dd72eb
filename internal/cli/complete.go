package cli

import (
	"cmp"
	"context"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

var flagPrefix = regexp.MustCompile(`^--?[a-zA-Z-]+=`)

// hideFromCompletion replaces each argument that could hold a password with a
// placeholder, if a shell is asking for completions. Cobra prints the arguments of
// a request that it cannot parse straight to the process's standard error.
func (a *app) hideFromCompletion(args []string) []string {
	// With nil, cobra would read os.Args.
	args = append([]string{}, args...)
	root := a.rootCommand()
	request := &cobra.Command{Use: cobra.ShellCompRequestCmd, Aliases: []string{cobra.ShellCompNoDescRequestCmd}}
	root.AddCommand(request)
	if cmd, _, _ := root.Find(args); cmd != request {
		return args
	}
	a.hidden = map[string]string{}
	for i, arg := range args {
		flag := flagPrefix.FindString(arg)
		if value := arg[len(flag):]; strings.ContainsAny(value, ":@=") {
			placeholder := "hidden-" + strconv.Itoa(i)
			args[i], a.hidden[placeholder] = flag+placeholder, value
		}
	}
	return args
}

// completeQueue offers the store's queues for the argument at a position.
func (a *app) completeQueue(position int) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		a.url, prefix = cmp.Or(a.hidden[a.url], a.url), cmp.Or(a.hidden[prefix], prefix)
		var offers []cobra.Completion
		if position == anyNumber || len(args) == position {
			for _, name := range a.namesForCompletion() {
				if strings.HasPrefix(name, prefix) && name == escape(name) {
					offers = append(offers, name)
				}
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

// namesForCompletion lists the queues. It has a short timeout and ignores errors,
// since the user's shell is waiting.
func (a *app) namesForCompletion() []string {
	ctx, cancel := context.WithTimeout(a.stopping, 5*time.Second)
	defer cancel()
	c, err := a.openExisting(ctx)
	if err != nil {
		return nil
	}
	names, _ := queueNames(ctx, c, nil)
	_ = c.Shutdown(ctx)
	return names
}
