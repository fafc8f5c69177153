"""This file keeps a package named tests that sleap-io installs from shadowing these tests."""
