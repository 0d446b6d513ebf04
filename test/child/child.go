// Package child runs programs that must not outlive this process, however it ends.
package child

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// Process is a running program.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts cmd in a process group of its own, so that Ctrl-C reaches only the parent, which
// then stops its children in order.
func Start(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	release, err := AtExit("kill", "-KILL", strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // A signal is the normal way for a child to end.
		release()
		close(p.exited)
	}()
	return p, nil
}

// AtExit runs a command if this process ends before release is called. A shell waits on a pipe
// that the kernel closes, so it works after a panic or SIGKILL too.
func AtExit(command ...string) (release func(), err error) {
	guard := exec.Command("/bin/sh", append([]string{"-c", `read -r released || "$@"`, "guard"}, command...)...)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, fmt.Errorf("start a guard process: %w", err)
	}
	return sync.OnceFunc(func() {
		_, _ = fmt.Fprintln(pipe) // It fails only if the guard is gone already.
		_ = guard.Wait()
	}), nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed when the program has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Stop sends SIGTERM, and kills the program if it still runs after grace.
func (p *Process) Stop(grace time.Duration) {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // It may have ended already.
	select {
	case <-p.exited:
	case <-time.After(grace):
		p.Kill()
	}
}

// Kill ends the program at once and waits for it.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.exited
}

var handedOut sync.Map

// FreeAddress returns a loopback address for a child to listen on. The port is below the
// ephemeral range, so no outgoing connection can take it while the child starts or restarts.
func FreeAddress() (string, error) {
	const first, count, attempts = 12000, 20000, 1000
	for range attempts {
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(first+rand.IntN(count)))
		if _, taken := handedOut.LoadOrStore(address, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", errors.New("no free loopback port")
}
