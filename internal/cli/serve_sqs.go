package cli

import (
	"context"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oneq-go/queue"
	"github.com/oneq-go/queue/sqsapi"
)

const (
	sqsKeysVariable = "ONEQ_SQS_KEYS"
	sqsKeysForm     = "ID:SECRET,..."
)

var (
	sqsAccount = regexp.MustCompile(`^[0-9]{12}$`)
	sqsRegion  = regexp.MustCompile(`^[a-z0-9-]{1,64}$`)
	sqsKeyID   = regexp.MustCompile(`^[\w.@-]{1,128}$`)
)

type sqsOptions struct{ listen, account, region string }

func (o *sqsOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.listen, "sqs", "", "also serve the Amazon SQS API at `ADDR`, such as 127.0.0.1:9324")
	flags.StringVar(&o.account, "sqs-account", "000000000000", "the account `ID` in SQS queue URLs and ARNs")
	flags.StringVar(&o.region, "sqs-region", "us-east-1", "the `REGION` in SQS ARNs")
	cmd.MarkFlagsMutuallyExclusive("sqs", "read-only")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if o.listen == "" && slices.ContainsFunc([]string{"sqs", "sqs-account", "sqs-region"}, flags.Changed) {
			return usagef("the SQS API needs an address, as in --sqs 127.0.0.1:9324")
		}
		return nil
	}
}

func (a *app) sqsEndpoint(o serveOptions) (*endpoint, error) {
	keys, err := parseSQSKeys(os.Getenv(sqsKeysVariable))
	switch {
	case err != nil:
		return nil, err
	case !sqsAccount.MatchString(o.sqs.account):
		return nil, usagef("--sqs-account takes 12 digits")
	case !sqsRegion.MatchString(o.sqs.region):
		return nil, usagef("--sqs-region takes a name of a-z, 0-9 and -, such as eu-west-1")
	}
	opts := sqsapi.Options{
		Keys: keys, Hosts: append(slices.Clone(o.hosts), o.sqs.listen),
		Account: o.sqs.account, Region: o.sqs.region, Logger: a.logger(),
	}
	return &endpoint{
		what: "the SQS API", flag: "sqs", address: o.sqs.listen,
		hasCredential: len(keys) > 0, credentialForm: "$" + sqsKeysVariable + " to " + sqsKeysForm,
		handler: func(c *queue.Client) (http.Handler, func()) {
			h := sqsapi.New(c, opts)
			// End long polls at the signal, or stopping would wait for them.
			context.AfterFunc(a.stopping, h.Close)
			return h, h.Close
		},
	}, nil
}

// parseSQSKeys names a faulty key only by its position, since any part of the text may be a secret.
func parseSQSKeys(text string) (map[string]string, error) {
	if text == "" {
		return nil, nil
	}
	keys := map[string]string{}
	for i, pair := range strings.Split(text, ",") {
		id, secret, _ := strings.Cut(strings.TrimSpace(pair), ":")
		if !sqsKeyID.MatchString(id) || secret == "" || keys[id] != "" {
			return nil, usagef("$%s must be %s, with distinct IDs of letters, digits and _.@-, which key %d is not", sqsKeysVariable, sqsKeysForm, i+1)
		}
		keys[id] = secret
	}
	return keys, nil
}
