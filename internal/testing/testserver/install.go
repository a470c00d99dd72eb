package testserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Install gets the servers and the browser that tests need and that are missing,
// in the versions that the environment chooses, or in every version if all is set. It
// uses apt-get when root and otherwise micromamba, and starts no system
// service. For what it cannot install, its error says what to run.
func Install(ctx context.Context, all bool, log io.Writer) error {
	needs := [][]program{{pgbouncer}, {chromium}, {mongodb80}}
	if all {
		needs = append(needs, []program{postgres15}, []program{postgres18}, []program{mariadb}, []program{mysql84})
	} else {
		for _, kind := range []Kind{Postgres, MySQL} {
			candidates, err := candidatesFor(kind, "")
			if err != nil {
				return err
			}
			needs = append(needs, candidates)
		}
	}
	in := installer{log: log}
	var errs []error
	for _, candidates := range needs {
		errs = append(errs, in.ensure(ctx, candidates))
	}
	return errors.Join(append(errs, in.ensurePartman(ctx), in.ensureFaultTools(ctx))...)
}

type installer struct {
	log     io.Writer
	updated bool
}

// ensure installs one of the candidates, unless one is there.
func (in *installer) ensure(ctx context.Context, candidates []program) error {
	if _, _, err := locate(candidates...); err == nil {
		return nil
	}
	var errs []error
	for _, p := range candidates {
		if p.apt != nil && canApt() {
			errs = append(errs, in.apt(ctx, p.apt...))
		}
		if p.path() == "" && p.conda != nil && has("micromamba") {
			errs = append(errs, in.run(ctx, "micromamba", p.condaArgs()...))
		}
		if p.path() != "" {
			return nil
		}
	}
	return errors.Join(append(errs, fmt.Errorf("%s is missing; %s", candidates[0].name, candidates[0].advice()))...)
}

// ensurePartman adds pg_partman to Debian's Postgres, the only one for which it
// is packaged.
func (in *installer) ensurePartman(ctx context.Context) error {
	const pkg = "postgresql-15-partman"
	if !strings.HasPrefix(postgres15.path(), "/usr/lib/postgresql/") || exists("/usr/share/postgresql/15/extension/pg_partman.control") {
		return nil
	}
	if !canApt() {
		return errors.New("pg_partman is missing; install it with:\n\tsudo apt-get install " + pkg)
	}
	return in.apt(ctx, pkg)
}

// ensureFaultTools installs the programs with which torture cuts the power and drops packets.
// Those faults need root, and without it torture names them as not run.
func (in *installer) ensureFaultTools(ctx context.Context) error {
	if !canApt() || has("mkfs.ext4") && has("ip") && has("nsenter") {
		return nil
	}
	return in.apt(ctx, "e2fsprogs", "iproute2", "util-linux")
}

func (in *installer) apt(ctx context.Context, packages ...string) (err error) {
	// Debian starts a server when it installs it, unless this script forbids that. If
	// the script already exists, it is the administrator's and is left unchanged.
	const policy = "/usr/sbin/policy-rc.d"
	if !exists(policy) {
		if err := os.WriteFile(policy, []byte("#!/bin/sh\nexit 101\n"), 0o755); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.Remove(policy)) }()
	}
	if !in.updated {
		if err := in.run(ctx, "apt-get", "update", "-qq"); err != nil {
			return err
		}
		in.updated = true
	}
	return in.run(ctx, "apt-get", append([]string{"install", "-qq", "--yes", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300"}, packages...)...)
}

func (in *installer) run(ctx context.Context, name string, args ...string) error {
	fmt.Fprintln(in.log, name, strings.Join(args, " "))
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	cmd.Stdout, cmd.Stderr = in.log, in.log
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s %s: %w", filepath.Base(name), args[0], err)
	}
	return nil
}

func canApt() bool { return isRoot() && has("apt-get") }

func has(command string) bool {
	_, err := exec.LookPath(command)
	return err == nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
