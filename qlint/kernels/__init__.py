"""What each runtime's kernels take and assume. The default rules and the targets read it."""
