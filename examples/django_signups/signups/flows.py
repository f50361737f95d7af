from pathlib import Path

import mendflow

engine = mendflow.Engine(Path(__file__).parents[1], schedules=True).blocking()
