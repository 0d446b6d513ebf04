package record

// RerunState says what has come of running an interrupted job again. The words are stored.
type RerunState string

// The states. A runner has none unless it was interrupted in a pool with maxReruns.
const (
	// RerunPending waits for the job's workflow run to end, before which GitHub runs nothing again.
	RerunPending   RerunState = "Pending"
	RerunRequested RerunState = "Requested"
	// RerunDeclined has its cause in RerunMessage.
	RerunDeclined RerunState = "Declined"
)
