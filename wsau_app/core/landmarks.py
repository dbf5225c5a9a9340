"""The 49 inner facial landmarks.

Positions are in face coordinates: the origin is between the eyes, x increases to the image's
right, y increases downward, and the outer eye corners are one unit apart.
"""

import numpy as np

# The 49 inner points are the 68-point scheme's 17-67, without the inner mouth corners 60 and 64.
INDICES_IN_68 = np.array([index for index in range(17, 68) if index not in (60, 64)])
POINT_GROUPS = {
    "brows": range(10),
    "nose": range(10, 19),
    "eyes": range(19, 31),
    "lips": range(31, 49),
}
# fmt: off
MIRROR_INDICES = np.array([
    9, 8, 7, 6, 5, 4, 3, 2, 1, 0,
    10, 11, 12, 13, 18, 17, 16, 15, 14,
    28, 27, 26, 25, 30, 29, 22, 21, 20, 19, 24, 23,
    37, 36, 35, 34, 33, 32, 31, 42, 41, 40, 39, 38, 45, 44, 43, 48, 47, 46,
])
AVERAGE_FACE = np.array([
    (-.65, -.17), (-.58, -.24), (-.47, -.28), (-.33, -.28), (-.17, -.25),
    (.17, -.25), (.33, -.28), (.47, -.28), (.58, -.24), (.65, -.17),
    (0, -.07), (0, .08), (0, .23), (0, .33),
    (-.14, .44), (-.08, .48), (0, .48), (.08, .48), (.14, .44),
    (-.5, -.01), (-.43, -.05), (-.31, -.06), (-.19, .01), (-.3, .03), (-.41, .03),
    (.19, .01), (.31, -.06), (.43, -.05), (.5, -.01), (.41, .03), (.3, .03),
    (-.27, .75), (-.16, .67), (-.08, .64), (0, .66), (.08, .64), (.16, .67),
    (.27, .75), (.15, .82), (.08, .84), (0, .85), (-.08, .84), (-.15, .82),
    (-.06, .73), (0, .73), (.06, .73), (.06, .735), (0, .735), (-.06, .735),
])
# fmt: on
