"""Writes the static program as a container image: `scripts/image.py VERSION PROGRAM LINK-MAP OUTPUT`.

The archive has both the OCI layout and the manifest of `docker save`, so every tool loads it. The same files give the
same bytes.
"""

import hashlib
import io
import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MEDIA = "application/vnd.oci.image."
LICENCES = "usr/share/licenses"
ARCHITECTURES = {62: "amd64", 183: "arm64"}  # by an ELF file's e_machine


def archive(files: dict[str, bytes], modes: dict[str, int]) -> bytes:
    """A name in `modes` that is not in `files` is an empty folder."""
    folders = {str(folder) for name in files for folder in Path(name).parents[:-1]}
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for name in sorted({*files, *folders, *modes}):
            entry = tarfile.TarInfo(name)
            entry.type = tarfile.REGTYPE if name in files else tarfile.DIRTYPE
            entry.mode = modes.get(name, 0o644 if name in files else 0o755)
            entry.size = len(files.get(name, b""))
            tar.addfile(entry, io.BytesIO(files.get(name, b"")))
    return output.getvalue()


def dpkg_query(*words: str) -> list[str]:
    return subprocess.run(["dpkg-query", *words], stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()


def licences(link_map: Path, architecture: str) -> dict[str, bytes]:
    """The notices of the packages whose archives the linker drew on, and the versions of their sources."""
    linked = {os.path.realpath(path) for path in re.findall(r"^(/\S+\.a)\(", link_map.read_text(), re.M)}
    installed = [f"*/{path.split('/lib/', 1)[1]}" for path in linked if path.startswith(("/usr/lib/", "/lib/"))]
    packages = {line.split(":")[0] for line in dpkg_query("--search", *installed)}
    # The archives of these are made here.
    packages |= {"libmicrohttpd-dev", *(["libzydis-dev", "libzycore-dev"] if architecture == "amd64" else [])}
    files = {f"{LICENCES}/{package}": Path(f"/usr/share/doc/{package}/copyright").read_bytes() for package in packages}
    sources = dpkg_query("--show", "--showformat=${source:Package} ${source:Version}\n", *packages)
    files[f"{LICENCES}/sources"] = "".join(f"{line}\n" for line in sorted(set(sources))).encode()
    files[f"{LICENCES}/meminspect"] = (ROOT / "LICENSE").read_bytes()
    return files | {str(path)[1:]: path.read_bytes() for path in Path("/usr/share/common-licenses").glob("*GPL-*")}


def layer(program: bytes, notices: dict[str, bytes]) -> bytes:
    files = {"usr/bin/meminspect": program, "etc/passwd": b"root:x:0:0::/tmp:\n", **notices}
    return archive(files, {"usr/bin/meminspect": 0o755, "tmp": 0o1777})


def image(version: str, architecture: str, root: bytes) -> bytes:
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def add_blob(kind: str, content: bytes) -> dict[str, object]:
        digest = hashlib.sha256(content).hexdigest()
        files[f"blobs/sha256/{digest}"] = content
        return {"mediaType": MEDIA + kind, "digest": f"sha256:{digest}", "size": len(content)}

    def path_of(blob: dict[str, object]) -> str:
        return "blobs/" + str(blob["digest"]).replace(":", "/")

    def encode(value: object) -> bytes:
        return json.dumps(value, sort_keys=True).encode()

    name = f"localhost/meminspect:{version}"
    content = add_blob("layer.v1.tar", root)
    config = add_blob("config.v1+json", encode({
        "architecture": architecture, "os": "linux",
        "config": {"Entrypoint": ["/usr/bin/meminspect"], "WorkingDir": "/tmp",
                   "Env": ["PATH=/usr/bin", "HOME=/tmp", "LANG=C.UTF-8"]},
        "rootfs": {"type": "layers", "diff_ids": [content["digest"]]}}))
    manifest = add_blob("manifest.v1+json", encode({
        "schemaVersion": 2, "mediaType": MEDIA + "manifest.v1+json", "config": config, "layers": [content]}))
    manifest["annotations"] = {"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name}
    files["index.json"] = encode({"schemaVersion": 2, "manifests": [manifest]})
    files["manifest.json"] = encode([{"Config": path_of(config), "RepoTags": [name], "Layers": [path_of(content)]}])
    return archive(files, {})


def main(version: str, program: str, link_map: str, output: str) -> None:
    content = Path(program).read_bytes()
    architecture = ARCHITECTURES[int.from_bytes(content[18:20], "little")]
    Path(output).write_bytes(image(version, architecture, layer(content, licences(Path(link_map), architecture))))
    print(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
