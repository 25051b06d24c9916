# shellcheck shell=sh
# For cases that play a whole host, on cgroup v1 or v2. They run under `limited ... -- unshare -Cm` or in the VM, so
# that their own cgroup becomes the top, and no other case's cgroups are in sight.
# shellcheck source=tests/programs/services.sh
. ./services.sh
top=/sys/fs/cgroup

if [ -e $top/cgroup.controllers ]; then
    umount $top && mount -t cgroup2 none $top
    cpu=$top pids=$top memory=$top quota_file=cpu.max memory_file=memory.max
    mkdir $top/rest
    while read -r member; do echo "$member" >$top/rest/cgroup.procs; done <$top/cgroup.procs
else
    umount -R $top && mount -t tmpfs none $top
    cpu=$top/cpu pids=$top/pids memory=$top/memory quota_file=cpu.cfs_quota_us memory_file=memory.limit_in_bytes
    for controller in cpu pids memory; do
        options=$(grep -oE "(\w+,)*\b$controller\b(,\w+)*" /proc/self/cgroup | head -n 1)
        mkdir $top/$controller && mount -t cgroup -o "$options" none $top/$controller
    done
fi

made() { find $top -mindepth 1 -depth -type d ! -path "$cpu" ! -path "$pids" ! -path "$memory" ! -name rest "$@"; }

remove_all() {
    # shellcheck disable=SC2046
    kill -KILL $(made -printf '%p/cgroup.procs\n' | xargs -rd '\n' cat | sort -u) 2>/dev/null || :
    until made -delete 2>/dev/null; do sleep 0.1; done
    rm -r "$scratch"
}
trap remove_all EXIT

# group NAME [quota MICROSECONDS | pids COUNT | memory SIZE]...: makes that cgroup and its ancestors.
group() {
    name=$1
    shift
    mkdir -p "$cpu/$name" "$pids/$name" "$memory/$name"
    [ $cpu != $top ] || delegate "$name"
    while [ $# -gt 0 ]; do
        case $1 in
        quota) echo "$2" >"$cpu/$name/$quota_file" ;;
        pids) echo "$2" >"$pids/$name/pids.max" ;;
        memory) echo "$2" >"$memory/$name/$memory_file" ;;
        esac
        shift 2
    done
}

# On v2 each ancestor must hand the controllers down.
delegate() {
    case $1 in */*) delegate "${1%/*}" ;; esac
    echo +cpu +pids +memory >"$top/$1/../cgroup.subtree_control"
}

# inside NAME COMMAND...
inside() {
    name=$1
    shift
    sh -ec 'for folder in "$1" "$2" "$3"; do echo 0 >"$folder/cgroup.procs"; done; shift 3; exec "$@"' - \
        "$cpu/$name" "$pids/$name" "$memory/$name" "$@"
}

# hog NAME: has the OOM killer end a process there, whose limit is under 24 MiB.
hog() { ! inside "$1" dd if=/dev/zero of=/dev/null bs=24M count=1 2>/dev/null; }

# all ARG...: `doctor --all`, which is to find a problem.
all() { tamer doctor --all "$@" || [ $? = 1 ]; }
