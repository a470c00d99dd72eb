package workload

import (
	"bytes"
	"errors"
	"os"
	"runtime/pprof"

	"github.com/google/pprof/profile"
)

// Profile collects a CPU profile in several parts, since the runtime's profiler cannot
// pause. A nil Profile collects nothing.
type Profile struct {
	current bytes.Buffer
	parts   []*profile.Profile
}

func (p *Profile) start() error {
	if p == nil {
		return nil
	}
	p.current.Reset()
	return pprof.StartCPUProfile(&p.current)
}

func (p *Profile) stop() error {
	if p == nil {
		return nil
	}
	pprof.StopCPUProfile()
	part, err := profile.Parse(&p.current)
	if err == nil {
		p.parts = append(p.parts, part)
	}
	return err
}

// Save writes the parts as one profile.
func (p *Profile) Save(path string) error {
	if len(p.parts) == 0 {
		return errors.New("no profile to write: nothing of oneq's was timed")
	}
	merged, err := profile.Merge(p.parts)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(merged.Write(file), file.Close())
}
