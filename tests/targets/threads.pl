# Threads that wait at known places. Each prints what Perl itself says of its stack.
use strict;
use Config;
use if $Config{useithreads}, 'threads';
pipe(my $gate, my $opener);

sub report {
    my @frames;
    for (my $level = 0; my (undef, $file, $line) = caller $level; $level++) {
        my $function = (caller $level + 1)[3];
        push @frames, sprintf '[%s, "%s", %d]', $function ? '"' . $function =~ s/.*:://r . '"' : 'null', $file, $line;
    }
    syswrite STDOUT, qq(["$_[0]", [) . join(', ', @frames) . "]]\n";
}

sub wait_here { report($_[0]); sysread $_[1] // $gate, my $byte, 1 }

sub descend {
    my ($depth) = @_;
    return wait_here('deep') if !$depth;
    descend($depth - 1);
}

sub iterate {
    for my $round (1) {
        eval {
            wait_here('eval');
        };
    }
}

sub compare { wait_here('sort') }

sub order {
    my @sorted = sort { compare() } 1, 2;
}

my @threads;
if ($Config{useithreads}) {
    threads->create(sub { })->join;
    @threads = (threads->create(\&descend, 5), threads->create(\&iterate), threads->create(\&order));
}
wait_here('main', \*STDIN);
syswrite $opener, 'x' x @threads;
$_->join for @threads;
print "done\n";
