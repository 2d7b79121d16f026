"""One module for each format. A new module here is found by itself, and offers:

- `NAME`, which `inspect` prints;
- `RANK`: where a folder holds several formats, the lowest wins;
- `read(root, files) -> list[Source]`: its episodes among all files under `root`, or none.
"""
