"""Square cells on the ground around the car."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Grid:
    """Rows run forward from `behind` the rear axle, and columns from right to left."""

    behind: float  # m
    aside: float  # m from the car to the grid's right edge
    cell: float  # m
    shape: tuple[int, int]

    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """x of each row, and y of each column."""
        rows, columns = ((np.arange(count) + 0.5) * self.cell for count in self.shape)
        return rows - self.behind, columns - self.aside

    def cells_from_ego(self) -> np.ndarray:
        """[3, 3]: from (x, y, 1) to (column, row, 1), both zero at the first cell's corner."""
        return np.array([[0, 1, self.aside], [1, 0, self.behind], [0, 0, self.cell]]) / self.cell

    def refined(self, factor: int) -> "Grid":
        rows, columns = self.shape
        return Grid(self.behind, self.aside, self.cell / factor, (rows * factor, columns * factor))
