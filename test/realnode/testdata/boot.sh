#!/bin/sh
# A machine's first process. It has new namespaces, and the folders TOOLS and MACHINE.
set -eu
[ $$ -eq 1 ] || { echo "This is only for the namespaces that the test makes."; exit 1; }
mount -n -t proc proc /proc
# The test now plugs in the network.
read -r _

findmnt -rno TARGET | grep -v '^/proc' | while read -r target; do
	mount -n -o remount,bind,ro "$(printf '%b' "$target")"
done
mount -n -t tmpfs tmpfs /run
mkdir /run/tools /run/machine /run/etc /run/etc-work /run/sysctl /run/tmp /run/dbus
mount -n --bind "$TOOLS" /run/tools
mount -n --bind "$MACHINE" /run/machine
mount -n --bind "$MACHINE/log" /var/log
mount -n -o remount,bind,rw /var/log
mount -n -t tmpfs -o "size=$DISK_SIZE" tmpfs /var/lib
mount -n -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work overlay /etc
cd /run
export TMPDIR=/run/tmp
export PATH="/run/machine/bin:/run/tools/conda/bin:/run/tools/debian/usr/bin:/run/tools/debian/bin:/run/tools:$PATH"
busybox hostname "$NODE_NAME"
busybox ip link set lo up
rm -f /etc/resolv.conf
: >/etc/resolv.conf

# Only the network's settings are the machine's own. The kubelet insists on some others, and is shown copies.
mount -n --bind /proc/sys /proc/sys
mount -n --bind /proc/sys/net /proc/sys/net
mount -n -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	copy=$(mktemp -p /run/sysctl)
	echo "${setting#*=}" >"$copy"
	mount -n --bind "$copy" "/proc/sys/${setting%=*}"
done
mount -n --make-rshared /

containerd --config /run/machine/containerd.toml >/var/log/containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do
	kill -0 $!
	sleep 0.1
done
ctr -n k8s.io images import /run/machine/busybox.tar
for image in $IMAGES; do
	tar -c -C "/run/tools/dist/images/${image##*/}" . | ctr -n k8s.io images import --base-name "$image" -
done

# nodeadm connects to the system bus even when it starts no service.
dbus-daemon --config-file=/run/machine/dbus.conf --fork
ECR_CREDENTIAL_PROVIDER_BIN_PATH=/bin/false nodeadm init --skip run --daemon kubelet >/var/log/nodeadm.log 2>&1
. /etc/eks/kubelet/environment

# The further flags do without systemd, cgroups, iptables and the host's privileges. None bears on what the Node reports.
set -f
run_kubelet() {
	# shellcheck disable=SC2086
	kubelet $NODEADM_KUBELET_ARGS --cgroup-driver=cgroupfs --cgroups-per-qos=false --cgroup-root= --enforce-node-allocatable= \
		--kube-reserved-cgroup= --system-reserved-cgroup= --fail-swap-on=false --make-iptables-util-chains=false \
		--oom-score-adj=0 --volume-plugin-dir=/run/volume-plugins >>/var/log/kubelet.log 2>&1
}

# Kubelet 1.34 can crash as it starts, when its DRA manager reads the capacity that is being written. On a real node
# systemd starts it again. A crash exits with 2, and a setting that it refuses with 1.
for _ in 1 2 3; do
	run_kubelet || [ $? -eq 2 ] || exit 1
done
exit 2
