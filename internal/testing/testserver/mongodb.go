package testserver

import (
	"context"
	"net"
	"os"
	"strconv"
)

// MongoProcess describes one process of a MongoDB deployment.
type MongoProcess struct {
	// Router chooses mongos in place of mongod.
	Router bool
	// Args are the arguments other than the address and the files.
	Args []string
	// Key, unless it is empty, turns authentication on. All processes of a deployment share it.
	Key string
}

// StartMongo starts a mongod or mongos, and waits until it listens. The caller closes it.
// Package mongocluster joins such processes into deployments. It is apart from this package
// so that MongoDB's client stays out of the go.sum of other drivers' users.
func StartMongo(ctx context.Context, p MongoProcess) (*Server, error) {
	s, err := newServer("mongodb", mongodb80)
	if err != nil {
		return nil, err
	}
	args := append([]string{"--bind_ip", "127.0.0.1", "--nounixsocket"}, p.Args...)
	if p.Router {
		s.binary = s.Tool("mongos")
	} else if err = os.Mkdir(s.file("data"), 0o700); err == nil {
		args, err = append(args, "--dbpath", s.file("data")), chownToServerUser(s.file("data"))
	}
	if p.Key != "" && err == nil {
		args, err = append(args, "--keyFile", s.file("key")), s.write("key", p.Key)
	}
	s.args = func() ([]string, error) { return append([]string{"--port", strconv.Itoa(s.port)}, args...), nil }
	s.url = func() string { return "mongodb://" + s.Addr() + "/admin?directConnection=true" }
	s.ready = func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr())
		if err != nil {
			return err
		}
		return conn.Close()
	}
	return s.firstStart(ctx, err)
}
