"""The experiments of Hu, Zhang, Chen and Chan (UAI 2019), behind `kerneldg reproduce`."""
