#!/bin/sh
# Stands in for ninja, which starts each command in a process group of its own: the sandbox forbids that.
# torch's build.ninja compiles some objects, and then links them.
[ "$1" = --version ] && exec "$HPCBENCH_NINJA" --version
"$HPCBENCH_NINJA" -t commands > commands || exit

# nvcc first tries the light headers beside this script, if it may. Any error that is shown comes from the real ones.
run() {
    if [ -n "$HPCBENCH_LIGHT_HEADERS" ] && [ "${1#*nvcc }" != "$1" ]; then
        NVCC_PREPEND_FLAGS="-I${0%/*}/light" sh -c "$1" && return
    fi
    sh -c "$1" > "$2" 2>&1
}

# Prints the log's name for each command that fails. The shell's own `wait` would spin in the sandbox.
compile_all() {
    count=0
    head -n -1 commands | while IFS= read -r command; do
        count=$((count + 1))
        (exec 2> /dev/null; run "$command" "$count.log" > /dev/null || echo "$count.log") &
    done
}

if [ -n "$HPCBENCH_AHEAD" ]; then
    failed=$(compile_all | head -n 1) # the other compilers end with the sandbox
else
    failed=$(compile_all | sort | head -n 1)
fi
if [ -z "$failed" ]; then
    tail -n 1 commands | sh > link.log 2>&1 && exit
fi
cat "${failed:-link.log}"
echo "ninja: build stopped"
exit 1
