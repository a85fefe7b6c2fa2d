"""What a view's table is made of: columns, cells, findings, and its order and length."""
