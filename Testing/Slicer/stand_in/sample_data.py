"""Slicer's SampleData module, for sources of one volume.

As there, only a button calls a source's custom downloader. `downloadSample` fetches the address
into the cache and reads the copy with Slicer's own reader.
"""

import hashlib
from pathlib import Path
from types import SimpleNamespace
from urllib.request import urlretrieve

import slicer

sources = {}


class SampleDataLogic:
    @staticmethod
    def registerCustomSampleDataSource(
        *,
        category,
        sampleName,
        uris,
        fileNames,
        nodeNames,
        checksums=None,
        customDownloader=None,
        loadFileTypes=None,
        thumbnailFileName=None,
    ):
        sources[sampleName] = SimpleNamespace(
            uri=uris,
            file=fileNames,
            node=nodeNames,
            checksum=checksums,
            kind=loadFileTypes,
            downloader=customDownloader,
            thumbnail=thumbnailFileName,
        )


def _is_usable(file, checksum):
    if not file.is_file() or not checksum:
        return file.is_file()
    algorithm, digest = checksum.split(":")
    return hashlib.new(algorithm, file.read_bytes()).hexdigest() == digest


def downloadSample(sampleName):
    source, scene = sources[sampleName], slicer.mrmlScene
    cached = Path(scene.GetCacheManager().GetRemoteCacheDirectory(), source.file)
    if not _is_usable(cached, source.checksum):
        assert source.uri.startswith("file:"), "there is no network"
        urlretrieve(source.uri, cached)
        assert _is_usable(cached, source.checksum)
    assert source.kind == "VolumeFile", "Slicer may choose its reader of segmentations"
    logic = slicer.app.applicationLogic().GetModuleLogic("Volumes")
    volume = logic.AddArchetypeVolume(str(cached), source.node, 0)
    scene.RemoveNode(volume.GetStorageNode())
    volume.SetAndObserveStorageNodeID(None)
    return volume


def click_button(sampleName):
    source = sources[sampleName]
    if source.downloader:
        source.downloader(source)
    else:
        downloadSample(sampleName)
