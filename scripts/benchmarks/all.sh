#!/bin/sh
# usage: all.sh [OLDER_CHECKOUT]. Times the tracer and the analysis for docs/performance.md, in about eight minutes, and
# beside that checkout if one is given. Wants two quiet cores, 6 GB in TMPDIR, and Debian's openmpi-bin, libopenmpi-dev,
# eztrace, lammps, lammps-data, openfoam and hpcc.
set -eu
python=$(command -v "${PYTHON:-python3}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
older_tracer='' older_analysis=''
if [ $# -gt 0 ]; then
    # The copy is built and run in place of an installation.
    mkdir "$work/older" "$work/bin"
    cp -a "$1/tracer" "$1/gvarp" "$1/analysis" "$work/older"
    make -s -j2 -C "$work/older/tracer"
    printf '#!/bin/sh\nPYTHONPATH="%s" exec "%s" "$@"\n' "$work/older" "$python" > "$work/bin/python"
    printf '#!/bin/sh\nexec "%s" -m gvarp analyze "$@"\n' "$work/bin/python" > "$work/bin/variance_analysis"
    chmod +x "$work/bin/python" "$work/bin/variance_analysis"
    older_tracer=$work/older/tracer/build/bin/jsirun older_analysis=$work/bin/variance_analysis
fi
cd "$(dirname "$0")"
measure() {
    printf '\n%s\n\n' "$*"
    "$python" "$@"
}
measure overhead.py --defaults-only --calls 2000000 --repeats 5 ${older_tracer:+--against "$older_tracer"}
measure analysis_speed.py --rows long wide --work "$work/traces" ${older_analysis:+--against "$older_analysis"}
measure thinned_cpu.py ${older_tracer:+--against "$older_tracer"}
