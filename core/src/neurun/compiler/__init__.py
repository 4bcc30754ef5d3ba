"""From a graph and its input shapes to a Plan; `pipeline` lists the passes."""
