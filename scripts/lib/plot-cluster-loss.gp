set title heading
set xlabel "frames lost each way (%)"
set ylabel "goodput of a connection (Gb/s)"
set xrange [-0.2:10.2]
set xtics 1
plot $alone using 1:2:3:4 with yerrorlines title sprintf("one connection, %d flows", flows), \
	$one_flow using 1:2:3:4 with yerrorlines title "one connection, 1 flow"
