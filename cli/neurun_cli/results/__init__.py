"""What a model's outputs mean: classes, boxes, areas. `report` puts them in words."""
