package main

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"startline.dev/startline/test/simgithub"
)

const maxJobsPerRequest = 10000

// githubHandler serves the simulated API, and POST /queue?jobs=N&labels=A,B&duration=D.
func githubHandler(github *simgithub.Server) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/api/", github.Handler())
	mux.HandleFunc("POST /queue", func(w http.ResponseWriter, r *http.Request) {
		jobs, err := strconv.Atoi(cmp.Or(r.FormValue("jobs"), "1"))
		if err != nil || jobs < 1 || jobs > maxJobsPerRequest {
			http.Error(w, fmt.Sprintf("jobs must be a number from 1 to %d", maxJobsPerRequest), http.StatusBadRequest)
			return
		}
		duration, err := time.ParseDuration(cmp.Or(r.FormValue("duration"), "30s"))
		if err != nil || duration <= 0 {
			http.Error(w, "duration must be like 30s or 5m", http.StatusBadRequest)
			return
		}
		labels := strings.Split(cmp.Or(r.FormValue("labels"), "self-hosted,"+pool), ",")
		w.Header().Set("Content-Type", "text/plain")
		for range jobs {
			id := github.Queue(simgithub.JobSpec{Labels: labels, Duration: duration})
			_, _ = fmt.Fprintln(w, github.Job(id).URL) // The job is queued even if the client has left.
		}
	})
	return mux
}
