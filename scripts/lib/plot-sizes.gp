eval svg . "900"
set multiplot layout 3, 1 title "Goodput against message size\n" \
	. sprintf("The median of %d runs, with the lowest and highest", rounds)
set ylabel "goodput (Gb/s)"
set logscale x 2
set xrange [40:1e8]
set xtics ("64 B" 64, "512 B" 512, "4 KiB" 2**12, "64 KiB" 2**16, "1 MiB" 2**20, "64 MiB" 2**26)
set key inside top left vertical maxcols 1 height 0
higher(a, b) = a > b ? a : b
set yrange [0:1.05 * higher(Write_top, higher(Send_top, Read_top))]

do for [operation in "Write Send Read"] {
	set title operation . "s"
	eval sprintf("plot for [i = 1:|%s_titles|] $%s index i - 1 with yerrorlines title %s_titles[i]", \
		operation, operation, operation)
}
unset multiplot
