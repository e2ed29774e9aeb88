"""One module for each library that an activation serves. Each is imported after its library."""
