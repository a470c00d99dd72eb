package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/oneq-go/queue"
)

type serveOptions struct {
	listen          string
	hosts           []string
	readOnly, demo  bool
	tlsCert, tlsKey string
	sqs             sqsOptions
}

func (a *app) serveCommand() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the web dashboard, and do every queue's upkeep",
		Long: `Serve the web dashboard, Prometheus metrics at /metrics and a health check at /healthz.
It also sends the messages of schedules, archives expired messages, prunes archives and
repairs groups, in every queue. Any number of copies may run on one store.

On a loopback address it needs no credential. On any other it needs
$` + dashboardAuthVariable + `=USER:PASSWORD, which it then asks for on all but /healthz.

With --sqs it also serves the Amazon SQS API, for programs in any language. Off loopback
that needs $` + sqsKeysVariable + `=` + sqsKeysForm + `, with one of which clients then sign.`,
		Example: `  oneq serve
  oneq serve --demo
  oneq serve --sqs 127.0.0.1:9324
  oneq serve --listen :8443 --host queues.example.com --tls-cert cert.pem --tls-key key.pem`,
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return a.serve(o) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.listen, "listen", "127.0.0.1:8080", "the dashboard's `ADDR`, as HOST:PORT, or :PORT for every interface")
	flags.StringSliceVar(&o.hosts, "host", nil, "a host `NAME` in the URLs of the dashboard or the SQS API, besides localhost and IP addresses; may be repeated")
	flags.BoolVar(&o.readOnly, "read-only", false, "refuse every change, and do no upkeep")
	flags.BoolVar(&o.demo, "demo", false, "show made-up traffic in memory, and open no store")
	flags.StringVar(&o.tlsCert, "tls-cert", "", "serve HTTPS with the certificate chain in this PEM `FILE`")
	flags.StringVar(&o.tlsKey, "tls-key", "", "the PEM `FILE` with the certificate's private key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	o.sqs.addFlags(cmd)
	return cmd
}

// endpoint is one address that serve listens on, and what it serves there.
type endpoint struct {
	// what names it in the note that gives its URL, and flag is the one that gave its address.
	what, flag, address string
	// Unless hasCredential is set, the address must be a loopback one. credentialForm says how to give one.
	hasCredential  bool
	credentialForm string
	// handler also returns what to call once the server has stopped.
	handler func(*queue.Client) (_ http.Handler, release func())

	listener net.Listener
}

func (a *app) endpoints(o serveOptions) ([]*endpoint, error) {
	dashboard, err := a.dashboardEndpoint(o)
	if err != nil || o.sqs.listen == "" {
		return []*endpoint{dashboard}, err
	}
	sqs, err := a.sqsEndpoint(o)
	return []*endpoint{dashboard, sqs}, err
}

func (a *app) serve(o serveOptions) error {
	if o.demo && a.url != "" {
		return usagef("--demo opens no store, so it takes no --url")
	}
	endpoints, err := a.endpoints(o)
	if err != nil {
		return err
	}
	var secure *tls.Config
	if o.tlsCert != "" || o.tlsKey != "" {
		pair, err := tls.LoadX509KeyPair(o.tlsCert, o.tlsKey)
		if err != nil {
			return fmt.Errorf("reading --tls-cert and --tls-key: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	// Listen first, so that an address that is refused or taken creates no store.
	for _, e := range endpoints {
		if err := e.listen(); err != nil {
			return err
		}
		defer e.listener.Close()
	}
	work := func(c *queue.Client) error { return a.serveStore(c, o, endpoints, secure) }
	switch {
	case o.demo:
		return a.withDemo(work)
	case o.readOnly:
		c, err := a.openExisting(a.stopping)
		if err != nil {
			return err
		}
		return a.closeStore(c, a.storeURL(), work(c))
	}
	return a.withStore(work)
}

func (e *endpoint) listen() error {
	_, port, _ := net.SplitHostPort(e.address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return usagef("--%s takes HOST:PORT, as in 127.0.0.1:8080, or :PORT for every interface", e.flag)
	}
	address, err := net.ResolveTCPAddr("tcp", e.address)
	if err != nil {
		return err
	}
	if !address.IP.IsLoopback() && !e.hasCredential {
		return usagef("other machines can reach --%s %s, so set %s", e.flag, e.address, e.credentialForm)
	}
	e.listener, err = net.Listen("tcp", address.String())
	return err
}

// serveStore runs the servers and the upkeep until a signal arrives or one of them fails.
func (a *app) serveStore(c *queue.Client, o serveOptions, endpoints []*endpoint, secure *tls.Config) error {
	tasks, ctx := errgroup.WithContext(a.stopping)
	if !o.readOnly {
		tasks.Go(func() error { return c.Upkeep(ctx) })
	}
	for _, e := range endpoints {
		handler, release := e.handler(c)
		defer release()
		server := &http.Server{
			Handler:           handler,
			TLSConfig:         secure.Clone(),
			ReadHeaderTimeout: 10 * time.Second,
			ReadTimeout:       time.Minute,
			IdleTimeout:       2 * time.Minute,
			MaxHeaderBytes:    64 << 10,
			ErrorLog:          slog.NewLogLogger(a.logger().Handler(), slog.LevelWarn),
			BaseContext:       func(net.Listener) context.Context { return a.aborted },
		}
		scheme, run := "http", server.Serve
		if secure != nil {
			scheme, run = "https", func(l net.Listener) error { return server.ServeTLS(l, "", "") }
		}
		a.stderr.notef("serving %s at %s://%s/", e.what, scheme, e.listener.Addr())
		tasks.Go(func() error {
			if err := run(e.listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
		tasks.Go(func() error {
			<-ctx.Done()
			return a.stopServer(server)
		})
	}
	return tasks.Wait()
}

// stopServer lets the requests under way finish. It limits the wait, so that an unresponsive
// store does not delay the exit.
func (a *app) stopServer(server *http.Server) error {
	ctx, cancel := context.WithTimeout(a.aborted, closeTimeout)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		return server.Close()
	}
	return nil
}
