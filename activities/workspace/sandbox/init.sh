# Process 1 of a sandbox: init.sh COMMAND MEMORY_MB PROCESSES FILE_MB. job.py says what it reads and reports.
# When it exits, the kernel kills all that is left.
[ $$ = 1 ] || exit 1 # Anywhere else, `kill -1` would reach the whole machine.
exec 3>&2 2>/dev/null
set -m # This keeps SIGINT working in the background job.
echo "towpath started" >&3
{
  ulimit -c 0 -f $(($4 * 1024))
  # The kernel counts threads too, and exempts root. This only slows a burst until the next count.
  ulimit -u $(($3 * 8))
  PATH=$HOME/.local/bin:$PATH bash -c "$1" 2>&1 3>&-
  echo "towpath exit $?" >&3
} </dev/null &

while order=; read -r -n 1 -t 0.5 order; [ $? != 1 ]; do
  case $order in
    F) kill -STOP -- -1; echo "towpath answer $?" >&3 ;;
    T) kill -CONT -- -1; echo "towpath answer $?" >&3 ;;
    A) kill -0 -- -1; echo "towpath answer $?" >&3 ;;
  esac
  # A stream of orders must not put the count off.
  [ -z "$order" ] || [ "$SECONDS" != "${counted:-0}" ] || continue
  counted=$SECONDS count=-2 pages=0
  for file in /proc/[0-9]*/statm; do
    read -r _ resident shared _ <"$file" && count=$((count + 1)) pages=$((pages + resident - shared))
  done
  : "${page:=$(getconf PAGESIZE || echo 4096)}"
  if [ $((pages * page / 1048576)) -gt "$2" ]; then
    # That sum counts a page once for each fork that shares it. This one does not, but is slow.
    kilobytes=0
    for folder in /proc/[0-9]*; do
      own=
      while read -r key value _; do [ "$key" != Pss_Anon: ] || own=$value; done <"$folder/smaps_rollup"
      [ -n "$own" ] || { read -r _ resident shared _ <"$folder/statm" && own=$(((resident - shared) * page / 1024)); }
      kilobytes=$((kilobytes + ${own:-0}))
    done
    if [ $((kilobytes / 1024)) -gt "$2" ]; then echo "towpath limit memory" >&3; exit; fi
  fi
  if [ "$count" -gt "$3" ]; then echo "towpath limit processes" >&3; exit; fi
done
