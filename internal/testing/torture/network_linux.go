package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// storeIP is from the range for documentation. It exists only in a network's own namespaces.
	storeIP                       = "192.0.2.1"
	storeMAC, workerMAC, wrongMAC = "02:00:00:00:00:01", "02:00:00:00:00:02", "02:00:00:00:00:ff"
)

// A network is one network namespace for the store's address, and one for each worker slot,
// joined to it by a veth pair. Nothing joins them to the machine's network. They have no
// names, so they vanish with this process however it ends.
type network struct {
	store   namespace
	workers []namespace
	// listener accepts the workers' connections. Its user closes it.
	listener net.Listener
}

func whyNoNetwork() error { return errors.Join(whyNoNamespaces(), whyMissing("ip", "nsenter")) }

func newNetwork(ctx context.Context, slots int) (_ *network, err error) {
	n := &network{}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("make a private network: %w", err), n.close())
		}
	}()
	// Listening on all addresses reaches only those of the new namespace.
	n.store, err = newNamespace(func() (err error) {
		n.listener, err = new(net.ListenConfig).Listen(ctx, "tcp4", ":0")
		return err
	})
	if err != nil {
		return nil, err
	}
	for slot := range slots {
		ns, err := newNamespace(func() error { return nil })
		if err == nil {
			n.workers = append(n.workers, ns)
			err = n.join(slot)
		}
		if err != nil {
			return nil, errors.Join(err, n.listener.Close())
		}
	}
	return n, nil
}

func workerIP(slot int) string { return fmt.Sprint("192.0.2.", 10+slot) }

func linkTo(slot int) string { return fmt.Sprint("worker", slot) }

func (n *network) join(slot int) error {
	link, worker := linkTo(slot), n.workers[slot]
	return errors.Join(
		n.store.ip(
			fmt.Sprintf("link add %s address %s type veth peer name store address %s netns %s", link, storeMAC, workerMAC, worker.path()),
			fmt.Sprintf("address add %s peer %s dev %s", storeIP, workerIP(slot), link),
			"link set "+link+" up",
		),
		worker.ip(fmt.Sprintf("address add %s peer %s dev store", workerIP(slot), storeIP), "link set store up"),
		n.drop(slot, direction{}),
	)
}

// drop sets which of a worker's packets vanish. It addresses them to a MAC that nobody has,
// because a link that is down would give the sender an error.
func (n *network) drop(slot int, d direction) error {
	neighbor := func(ip, link, mac string, drops bool) string {
		if drops {
			mac = wrongMAC
		}
		return fmt.Sprintf("neighbor replace %s dev %s lladdr %s nud permanent", ip, link, mac)
	}
	return errors.Join(
		n.workers[slot].ip(neighbor(storeIP, "store", storeMAC, d.toStore)),
		n.store.ip(neighbor(workerIP(slot), linkTo(slot), workerMAC, d.toWorker)),
	)
}

// addr is the host and port at which workers reach the listener.
func (n *network) addr() string {
	return fmt.Sprint(storeIP, ":", n.listener.Addr().(*net.TCPAddr).Port)
}

// command returns the command that runs a program in the slot's namespace.
func (n *network) command(slot int, program string) []string { return n.workers[slot].command(program) }

func (n *network) close() (err error) {
	for _, ns := range append(n.workers, n.store) {
		if ns.File != nil {
			err = errors.Join(err, ns.Close())
		}
	}
	return err
}

// A namespace is a network namespace, which this open file keeps alive.
type namespace struct{ *os.File }

// newNamespace makes a namespace, and calls inside on a thread that is in it.
func newNamespace(inside func() error) (ns namespace, err error) {
	const current = "/proc/thread-self/ns/net"
	done := make(chan struct{})
	go func() {
		defer close(done)
		// If the thread cannot return to its namespace, it stays locked and ends with this goroutine.
		runtime.LockOSThread()
		var home *os.File
		if home, err = os.Open(current); err != nil {
			return
		}
		defer home.Close()
		if err = os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_NEWNET)); err != nil {
			return
		}
		if ns.File, err = os.Open(current); err == nil {
			err = inside()
		}
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
	}()
	<-done
	return ns, err
}

func (ns namespace) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.Fd()) }

func (ns namespace) command(args ...string) []string {
	return append([]string{"nsenter", "--net=" + ns.path(), "--"}, args...)
}

// ip runs commands of the program ip in the namespace.
func (ns namespace) ip(commands ...string) error {
	args := ns.command("ip", "-batch", "-")
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", commands, err, out)
	}
	return nil
}
