package arcimport

const (
	// mostRunners is the highest maxRunners that the API takes.
	mostRunners = 1_000_000
	// registrationsPerMinute is GitHub's budget for one credential.
	registrationsPerMinute = 180
)

// setMaximum takes ARC's maximum, which is nil if it has none.
func (c *conversion) setMaximum(f *fields, key string, maximum *int32) {
	spec := &c.pool.Spec
	if maximum == nil || *maximum > mostRunners {
		maximum = new(max(c.MaxRunners, spec.MinRunners, spec.MinTotalRunners))
		f.note(Changed, key, "there is no maximum, and a pool always has one: it is %d, and further jobs wait; choose it with --max-runners", *maximum)
	}
	spec.MaxRunners = maximum
}

func (c *conversion) noteBudget() {
	switch maximum := c.pool.Spec.MaxRunners; {
	case maximum == nil:
	case *maximum == 0:
		c.notes.add(ToDo, "RunnerPool spec.maxRunners", "is 0, so the pool runs no job until you raise it")
	case *maximum > registrationsPerMinute && c.pool.Spec.GitHub.ScaleSet == nil:
		minutes := (*maximum + registrationsPerMinute - 1) / registrationsPerMinute
		c.notes.add(Changed, "RunnerPool spec.maxRunners", "one credential registers %d runners a minute, so the last of a burst of %d waits about %d min; "+
			"with %d Apps in github.credentials, none waits", registrationsPerMinute, *maximum, minutes-1, minutes)
	}
}
