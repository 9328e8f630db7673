"""One module and one public function for each command, and the sample loader that they share."""
