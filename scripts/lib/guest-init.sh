#!/bin/sh
# The first process of a scripts/guest machine. Serial ports carry everything out: 0 the kernel's
# console, 1 and 2 the command's output and errors, 3 its exit status. If this script fails, the
# kernel panics and no status is sent.
set -e

export HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin:/guest/applets
/usr/bin/busybox --install -s /guest/applets

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t bpf bpf /sys/fs/bpf
mount -t devtmpfs devtmpfs /dev
ln -s /proc/self/fd /dev/fd
# The root is a tmpfs already, and a new one would hide files that were brought to these places.
mount --bind /tmp /tmp
mount --bind /run /run

for module in /guest/modules/*; do
	insmod "$module"
done
ip link set lo up

# Pipes, because programs dress their output up for a terminal.
mkfifo /guest/output /guest/errors
for port in 1 2 3; do
	stty -F "/dev/ttyS$port" raw -echo 115200
done
cat /guest/output >/dev/ttyS1 &
cat /guest/errors >/dev/ttyS2 &

setsid /usr/bin/env --default-signal /bin/sh /guest/command >/guest/output 2>/guest/errors &
status=0
wait $! || status=$?
# Whatever the command left running would hold the pipes open.
kill -KILL "-$!" 2>/dev/null || true
wait

echo "$status" >/dev/ttyS3
poweroff -f
