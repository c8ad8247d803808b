# shellcheck shell=sh
# Reads the next list of pinned images. It only adds tags: the node's own list comes first, until its switch replaces that.
# shellcheck source-path=SCRIPTDIR source=lib.sh
. ./lib.sh

umask 022
cat >"$ETC/.images.next"
sync "$ETC/.images.next"
mv "$ETC/.images.next" "$ETC/images.next"
