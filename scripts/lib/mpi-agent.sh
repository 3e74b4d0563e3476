#!/bin/sh
# mpi-agent.sh ADDRESS COMMAND...: what ssh is to mpirun. Entering a host takes root, so it hands
# the command to a shell that is already there, through a pipe that lies beside this file.
set -eu
pipe=${0%/*}/$1.pipe
shift
printf '(%s) </dev/null &\n' "$*" >"$pipe"
