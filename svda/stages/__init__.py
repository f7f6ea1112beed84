"""The work of the heavy executables: each module joins `io` to `maths` through `jobs`."""
