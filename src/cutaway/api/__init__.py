"""What `import cutaway` offers."""
