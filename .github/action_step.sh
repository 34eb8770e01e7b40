#!/usr/bin/env bash
# Runs one step of action_steps.py on $PYTHON, which is $BASE_PYTHON or an environment made from it.
set -euo pipefail

# setup-python's builds look for their library under /opt/hostedtoolcache, and in a container or on
# a self-hosted runner it is elsewhere. Saying so here leaves the job's other steps as they were.
if [[ $OSTYPE == linux* ]]; then
  export LD_LIBRARY_PATH="${BASE_PYTHON%/*/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
fi

# -I keeps Python from importing anything from the repository under test.
exec "$PYTHON" -I "$GITHUB_ACTION_PATH/.github/action_steps.py" "$1"
