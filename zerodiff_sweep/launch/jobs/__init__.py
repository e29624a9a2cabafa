"""The three ways to run a command on a cluster, behind one interface: `job.Job`."""
