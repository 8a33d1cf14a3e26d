"""From a Program to layers: carries, scheduling and assembly."""
