"""From a workspace's files to a plan, and what that plan means for an existing run. Nothing here starts a job."""
