"""Time Detect and a drag through the real panel, drawing of three views included.

python Testing/Slicer/panel_speed.py SCAN_FOLDER [MODEL]
"""

import statistics
import sys
import time
from pathlib import Path

import SimpleITK as sitk

from clicks import choose, point, select, statuses
from stand_in.application import Application
from stand_in.slice_view import SliceView


def main(folder, model="cardiac-sax"):
    app = Application()
    planes = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
    views = [SliceView(app.logic, name, plane, (512, 512)) for name, plane in planes.items()]
    panel = app.open_module("LandmarkDetector").panel
    from landmark_detector.scan import index_to_lps_of
    from LandmarkDetectorLib import volumes

    times = {}

    def timed(name, action):
        start = time.perf_counter()
        action()
        middle = time.perf_counter()
        for view in views:
            view.pixels()
        times.setdefault(name, []).append((middle - start, time.perf_counter() - start))

    def work_on(image, size):
        app.scene.Clear()
        volume = app.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
        volumes.fill_volume(volume, sitk.GetArrayFromImage(image), index_to_lps_of(image))
        volume.CreateDefaultDisplayNodes()
        choose(panel.ui.modelBox, model)
        timed(f"Detect, {size}", panel.ui.detectButton.click)
        label = next(name for name, status in statuses(panel).items() if status != "absent")
        select(panel, label)
        start = point(panel, label)
        views[0].grab_and_move(start, start + 4)
        timed(f"Drag, {size}", lambda: views[0].mouse("LeftButtonRelease", start + 4))
        assert statuses(panel)[label] == "corrected"
        timed(f"Map, {size}", lambda: setattr(panel.ui.mapBox, "currentIndex", 1))

    images = [sitk.ReadImage(path) for path in sorted(Path(folder).iterdir())[::2]]
    for image in images:
        work_on(image, "as stored")
    for image in images[:3]:
        work_on(sitk.Expand(image, (3, 3, 2)), "18 times the voxels")
    for name, pairs in times.items():
        ours, drawn = (1e3 * statistics.median(column) for column in zip(*pairs, strict=True))
        print(f"{name:28} median {ours:4.0f} ms, {drawn:4.0f} drawn; max {1e3 * max(pairs)[0]:.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
