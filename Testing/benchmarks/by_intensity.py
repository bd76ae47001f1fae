"""SimpleITK's affine registration with no landmarks, as the peer of ours."""

import SimpleITK as sitk

from landmark_detector.core.scan import to_image
from landmark_detector.registration.intensity import matrix_of


def align(fixed, moving):
    """(4, 4) From fixed to moving: mutual information at 12 and 6 mm, from the scans' centres."""
    small = [scan.shrunk(6.0) for scan in (fixed, moving)]
    images = [to_image(scan.voxels, scan.grid) for scan in small]
    mapping = sitk.AffineTransform(
        sitk.CenteredTransformInitializer(
            *images, sitk.AffineTransform(3), sitk.CenteredTransformInitializerFilter.GEOMETRY
        )
    )
    start, method = matrix_of(mapping), sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel([0.5, 0.2], 1)
    method.SetShrinkFactorsPerLevel([2, 1])
    method.SetSmoothingSigmasPerLevel([6, 0])
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 0.02, 60, 0.6)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(mapping, inPlace=True)
    method.SetNumberOfWorkUnits(1)
    try:
        method.Execute(*images)
    except RuntimeError:
        return start
    return matrix_of(mapping)
